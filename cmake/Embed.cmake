# Run as a script: writes OUTPUT, a source file that holds each of FILES as a string.
set(rows "")
foreach(file IN LISTS FILES)
  get_filename_component(name ${file} NAME)
  file(READ ${file} content)
  string(APPEND rows "  if (name == \"${name}\") return R\"gpunode(${content})gpunode\";\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"knowledge/table.h\"

std::string_view gpunode::embedded_file([[maybe_unused]] std::string_view name) {
${rows}  return {};
}
")

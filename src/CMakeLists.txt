# One static library for each folder. USES lists the only folders and libraries that it may call.
function(add_folder name)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  if(NOT sources)
    add_library(gpunode_${name} INTERFACE)
    return()
  endif()
  add_library(gpunode_${name} STATIC ${sources})
  target_link_libraries(gpunode_${name} PUBLIC gpunode_options ${ARG_USES})
  precompile(gpunode_${name} product)
endfunction()

add_folder(base USES nlohmann_json::nlohmann_json ${YAML_ARCHIVE} ${RE2_ARCHIVE} Threads::Threads)
add_folder(knowledge USES gpunode_base)
add_folder(host USES gpunode_base)
add_folder(driver USES gpunode_host ${CMAKE_DL_LIBS})
add_folder(runtimes USES gpunode_host)
add_folder(snapshot USES gpunode_driver gpunode_runtimes gpunode_knowledge)
add_folder(diagnose USES gpunode_snapshot)
add_folder(inject USES gpunode_driver gpunode_runtimes)
add_folder(configure USES gpunode_runtimes)
add_folder(kubelet USES gpunode_host ${NGHTTP2_ARCHIVE})
add_folder(metrics USES gpunode_diagnose gpunode_kubelet ${HTTP_PARSER_ARCHIVE})
add_folder(checks USES gpunode_diagnose)
add_folder(slurm USES gpunode_checks)
add_folder(fleet USES gpunode_diagnose)
add_folder(kube_api USES gpunode_base ${HTTP_PARSER_ARCHIVE} mbedtls)
add_folder(agent USES gpunode_metrics gpunode_inject gpunode_kube_api)
add_folder(cli USES gpunode_agent gpunode_configure gpunode_slurm gpunode_fleet CLI11::CLI11)

file(GLOB tables CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/*.tsv ${PROJECT_SOURCE_DIR}/data/*.yaml
     ${PROJECT_SOURCE_DIR}/data/*.ptx ${PROJECT_SOURCE_DIR}/data/*.html)
add_custom_command(
  OUTPUT embedded_data.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${tables}" -DOUTPUT=embedded_data.cpp -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${tables} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  VERBATIM)
target_sources(gpunode_knowledge PRIVATE embedded_data.cpp)
set_source_files_properties(embedded_data.cpp PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings)
set_source_files_properties(base/build_version.cpp PROPERTIES COMPILE_DEFINITIONS GPUNODE_VERSION="${PROJECT_VERSION}")

add_executable(gpunode main.cpp)
target_link_libraries(gpunode PRIVATE gpunode_cli)
set_target_properties(gpunode PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Engines take a runtime's path without arguments, so the shim has a name of its own.
add_custom_command(TARGET gpunode POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink gpunode ${PROJECT_BINARY_DIR}/gpunode-runtime)

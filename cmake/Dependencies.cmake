# Headers and static archives only: the binary needs nothing but glibc.
find_package(Threads REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_path(FMT_INCLUDE fmt/core.h REQUIRED)
find_path(EXPECTED_INCLUDE tl/expected.hpp REQUIRED)
find_path(TOML_INCLUDE toml++/toml.h REQUIRED)
find_path(PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED)
find_library(HTTP_PARSER_ARCHIVE libhttp_parser.a REQUIRED)
find_library(NGHTTP2_ARCHIVE libnghttp2.a REQUIRED)
find_library(YAML_ARCHIVE libyaml.a REQUIRED)
find_library(RE2_ARCHIVE libre2.a REQUIRED)

target_include_directories(gpunode_options SYSTEM INTERFACE ${FMT_INCLUDE} ${EXPECTED_INCLUDE} ${TOML_INCLUDE}
                           ${PROTOZERO_INCLUDE})

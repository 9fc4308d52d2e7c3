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
find_library(XML_ARCHIVE libpugixml.a REQUIRED)
find_library(ZLIB_ARCHIVE libz.a REQUIRED)

target_include_directories(gpunode_options SYSTEM INTERFACE ${FMT_INCLUDE} ${EXPECTED_INCLUDE} ${TOML_INCLUDE}
                           ${PROTOZERO_INCLUDE})

# scripts/setup unpacks Mbed TLS into the cache where the system's is older than 3.6.
find_path(MBEDTLS_INCLUDE mbedtls/build_info.h HINTS ${GPUNODE_CACHE}/mbedtls/usr/include REQUIRED)
file(STRINGS ${MBEDTLS_INCLUDE}/mbedtls/build_info.h mbedtls_version REGEX "define MBEDTLS_VERSION_STRING ")
string(REGEX MATCH "[0-9.]+" mbedtls_version "${mbedtls_version}")
if(mbedtls_version VERSION_LESS 3.6)
  message(FATAL_ERROR "${MBEDTLS_INCLUDE} has Mbed TLS ${mbedtls_version}, not 3.6 or newer. Run scripts/setup build.")
endif()
set(MBEDTLS_ARCHIVES "")
foreach(part tls x509 crypto)
  find_library(MBED_${part}_ARCHIVE libmbed${part}.a
               HINTS ${MBEDTLS_INCLUDE}/../lib/${CMAKE_LIBRARY_ARCHITECTURE} REQUIRED)
  list(APPEND MBEDTLS_ARCHIVES ${MBED_${part}_ARCHIVE})
endforeach()
add_library(mbedtls INTERFACE)
target_include_directories(mbedtls SYSTEM INTERFACE ${MBEDTLS_INCLUDE})
target_link_libraries(mbedtls INTERFACE ${MBEDTLS_ARCHIVES} Threads::Threads)

# Builds for glibc 2.28 with the system's compiler. scripts/setup fetches that glibc, and a libstdc++ and
# libgcc that were built for it. Sets GPUNODE_SYSROOT, unless the build has to use the system's glibc.
set(triple ${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu)
set(toolchain ${GPUNODE_CACHE}/glibc-2.28-${CMAKE_SYSTEM_PROCESSOR})
file(GLOB old_libstdcxx ${toolchain}/lib/gcc/${triple}/*/libstdc++.a)

if(NOT old_libstdcxx)
  set(obstacle "${toolchain} is missing: scripts/setup fetches it with micromamba")
elseif(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR NOT CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  set(obstacle "that takes Debian 12's GCC and static libraries")
endif()
if(obstacle)
  message(NOTICE "Building for this system's glibc, not for 2.28 (${obstacle}).")
  return()
endif()
set(GPUNODE_SYSROOT ${toolchain}/${triple}/sysroot)

# /usr/include also holds the system's glibc headers, so link only the libraries' headers into a new directory.
set(library_headers ${PROJECT_BINARY_DIR}/library-headers)
file(MAKE_DIRECTORY ${library_headers})
foreach(name CLI fmt gmock gtest nghttp2 nlohmann protozero pugiconfig.hpp pugixml.hpp re2 tl
             toml++ yaml.h zconf.h zlib.h)
  file(CREATE_LINK /usr/include/${name} ${library_headers}/${name} SYMBOLIC)
endforeach()
set(compiler_headers ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
list(FILTER compiler_headers INCLUDE REGEX "/c\\+\\+/|/lib/gcc")

add_compile_options(-nostdinc -pthread)
foreach(directory ${CMAKE_CURRENT_LIST_DIR}/portable ${compiler_headers} ${GPUNODE_SYSROOT}/usr/include ${library_headers})
  add_compile_options(-isystem${directory})
endforeach()

get_filename_component(old_gcc ${old_libstdcxx} DIRECTORY)
add_link_options(--sysroot=${GPUNODE_SYSROOT} -pthread -static-libstdc++ -static-libgcc LINKER:--as-needed)
foreach(directory ${old_gcc} ${GPUNODE_SYSROOT}/usr/lib64)
  add_link_options(-B${directory} -L${directory})
endforeach()
add_link_options(LINKER:-rpath-link,${GPUNODE_SYSROOT}/lib64)

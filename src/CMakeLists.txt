# One static library for each directory. USES lists the only directories and libraries that it may call, and
# tools/check_directories.py holds its includes to that. A release optimises HOT directories for speed, the rest for size.
function(add_component name)
  cmake_parse_arguments(ARG "HOT" "" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  if(NOT sources)
    add_library(gpunode_${name} INTERFACE)
    return()
  endif()
  add_library(gpunode_${name} STATIC ${sources})
  target_link_libraries(gpunode_${name} PUBLIC gpunode_options ${ARG_USES})
  compile_as_one_file(gpunode_${name})
  if(NOT name STREQUAL base)
    leave_out_exception_cleanup(gpunode_${name})
  endif()
  if(ARG_HOT)
    # The linker keeps the first copy of a template that it meets, so the fast ones go first.
    set(hot_objects ${hot_objects} $<$<CONFIG:Release>:$<TARGET_OBJECTS:gpunode_${name}>> PARENT_SCOPE)
  else()
    target_compile_options(gpunode_${name} PRIVATE $<$<CONFIG:Release>:${OPTIMISE_FOR_SIZE}>)
  endif()
endfunction()

add_component(base HOT USES nlohmann_json::nlohmann_json ${YAML_ARCHIVE} ${RE2_ARCHIVE} ${XML_ARCHIVE} ${ZLIB_ARCHIVE}
           mbedtls Threads::Threads)
add_component(knowledge USES gpunode_base)
add_component(host USES gpunode_knowledge)
add_component(driver USES gpunode_host gpunode_knowledge ${CMAKE_DL_LIBS})
add_component(runtimes USES gpunode_host)
add_component(python USES gpunode_host)
add_component(mps USES gpunode_host)
add_component(snapshot USES gpunode_driver gpunode_mps gpunode_runtimes gpunode_python gpunode_knowledge)
add_component(diagnose USES gpunode_snapshot)
add_component(health USES gpunode_diagnose)
add_component(inject USES gpunode_health)
add_component(configure USES gpunode_runtimes)
add_component(remedy USES gpunode_diagnose gpunode_configure gpunode_inject)
add_component(net USES gpunode_host ${NGHTTP2_ARCHIVE} llhttp mbedtls)
add_component(kube USES gpunode_net)
add_component(daemon USES gpunode_net)
add_component(checks USES gpunode_diagnose)
add_component(metrics USES gpunode_checks gpunode_health gpunode_daemon gpunode_kube)
add_component(validate USES gpunode_checks gpunode_health gpunode_kube)
add_component(history USES gpunode_remedy gpunode_checks)
add_component(mig USES gpunode_remedy gpunode_checks gpunode_daemon gpunode_kube)
add_component(repair USES gpunode_mig gpunode_checks)
add_component(cleanup USES gpunode_repair gpunode_kube gpunode_mps)
add_component(burn_in USES gpunode_checks gpunode_history)
add_component(slurm USES gpunode_repair gpunode_history)
add_component(fleet USES gpunode_history)
add_component(agent USES gpunode_metrics gpunode_repair gpunode_history)
add_component(controller USES gpunode_metrics gpunode_repair)
add_component(network_check USES gpunode_checks gpunode_fleet gpunode_net)
add_component(cli USES gpunode_cleanup gpunode_agent gpunode_controller gpunode_burn_in gpunode_network_check gpunode_slurm gpunode_validate gpunode_fleet CLI11::CLI11)

file(GLOB tables CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/*.tsv ${PROJECT_SOURCE_DIR}/data/*.yaml
     ${PROJECT_SOURCE_DIR}/data/*.ptx ${PROJECT_SOURCE_DIR}/data/*.html)
add_custom_command(
  OUTPUT embedded_data.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${tables}" -DOUTPUT=embedded_data.cpp -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${tables} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  VERBATIM)
target_sources(gpunode_knowledge PRIVATE embedded_data.cpp)
# doctor, ps and fleet spend a third of their time in the first three, and explain most of its time in the others.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  set_source_files_properties(base/json.cpp base/text.cpp base/tree.cpp knowledge/log_cleaner.cpp
                              knowledge/phrase_finder.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()
set_source_files_properties(embedded_data.cpp PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings)
set_source_files_properties(base/build_version.cpp PROPERTIES COMPILE_DEFINITIONS GPUNODE_VERSION="${PROJECT_VERSION}")

add_executable(gpunode main.cpp ${hot_objects})
target_link_libraries(gpunode PRIVATE gpunode_cli)
set_target_properties(gpunode PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Engines take a runtime's path without arguments, and kubectl finds a plugin by its name.
foreach(name gpunode-runtime kubectl-gpunode)
  file(CREATE_LINK gpunode ${PROJECT_BINARY_DIR}/${name} SYMBOLIC)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
add_unit_test(fuzz gpunode_cli ${sources})
target_compile_definitions(fuzz_test PRIVATE GPUNODE_SNAPSHOTS="${PROJECT_SOURCE_DIR}/tests/cli/data")

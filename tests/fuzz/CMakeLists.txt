set(snapshots GPUNODE_SNAPSHOTS="${PROJECT_SOURCE_DIR}/tests/cli/data")
add_unit_test(fuzz gpunode_cli capture_targets.cpp fuzz_test.cpp mutator.cpp network_targets.cpp targets.cpp)
target_compile_definitions(fuzz_test PRIVATE ${snapshots})

# Links only with the fuzz preset. Elsewhere the target shows its source to clang-tidy.
add_executable(libfuzzer EXCLUDE_FROM_ALL capture_targets.cpp libfuzzer_main.cpp)
target_include_directories(libfuzzer PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit)
target_link_libraries(libfuzzer PRIVATE gpunode_diagnose)
target_compile_definitions(libfuzzer PRIVATE ${snapshots})
target_link_options(libfuzzer PRIVATE -fsanitize=fuzzer)

# The simulated driver. Each library is a template: sim/gpusim writes a node's answers into a copy.
# They are loaded into containers and uninstrumented programs, so they need only libc and get no sanitizer.
function(add_simulated_library target soname source)
  add_library(${target} SHARED ${source} driver/answers.cpp driver/faults.cpp)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE -O2 -g0 -fno-exceptions -fno-rtti)
  target_link_options(${target} PRIVATE -s LINKER:--as-needed,--no-undefined,-soname,${soname})
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden NO_SONAME ON PREFIX "" SUFFIX "" OUTPUT_NAME ${soname})
endfunction()

add_simulated_library(sim_nvml libnvidia-ml.so.1 driver/nvml.cpp)
add_simulated_library(sim_cuda libcuda.so.1 driver/cuda.cpp)
add_custom_target(sim DEPENDS sim_nvml sim_cuda)

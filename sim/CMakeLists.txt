# The simulated driver. Each library is a template: sim/gpusim writes a node's answers into a copy.
# They are loaded into containers and uninstrumented programs, so they need only libc and get no sanitizer.
# They are never unloaded, since they may hold the handler of SIGTERM.
function(add_simulated_library target soname)
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE -O2 -g0 -fno-exceptions -fno-rtti)
  target_link_options(${target} PRIVATE -s LINKER:--as-needed,--no-undefined,-z,nodelete,-soname,${soname})
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden NO_SONAME ON PREFIX "" SUFFIX "" OUTPUT_NAME ${soname})
endfunction()

set(answering driver/answers.cpp driver/faults.cpp driver/state.cpp driver/timing.cpp)
add_simulated_library(sim_nvml libnvidia-ml.so.1 driver/nvml.cpp driver/mig.cpp driver/reset.cpp ${answering})
target_link_libraries(sim_nvml PRIVATE ${CMAKE_DL_LIBS})
add_simulated_library(sim_cuda libcuda.so.1 driver/cuda.cpp driver/cuda_device.cpp driver/cuda_kernels.cpp
                      driver/fabric.cpp driver/mps.cpp ${answering})
target_include_directories(sim_cuda SYSTEM PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
target_compile_options(sim_cuda PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing)
target_link_libraries(sim_cuda PRIVATE ${CMAKE_DL_LIBS})
add_simulated_library(sim_nccl libnccl.so.2 driver/nccl.cpp driver/nccl_link.cpp driver/nccl_ranks.cpp)
# Like some of NVIDIA's builds, it needs a libcudart that only its own directory has.
file(CONFIGURE OUTPUT cudart.cpp CONTENT "")
add_simulated_library(sim_cudart libcudart.so.12 ${CMAKE_CURRENT_BINARY_DIR}/cudart.cpp)
target_link_libraries(sim_nccl PRIVATE sim_cuda -Wl,--no-as-needed sim_cudart -Wl,--as-needed)
add_executable(sim_smi driver/nvidia_smi.cpp)
target_compile_options(sim_smi PRIVATE -O2 -g0 -fno-exceptions)
target_link_options(sim_smi PRIVATE -s LINKER:--as-needed)
target_link_libraries(sim_smi PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(sim_smi PROPERTIES OUTPUT_NAME nvidia-smi)
add_custom_target(sim DEPENDS sim_nvml sim_cuda sim_nccl sim_smi)

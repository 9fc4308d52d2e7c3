# The toolchain file for Debian's cross compiler, and for what `scripts/setup arm64` unpacks.
include(${CMAKE_CURRENT_LIST_DIR}/Cache.cmake)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_PREFIX_PATH ${GPUNODE_CACHE}/libraries-arm64-2/usr ${GPUNODE_CACHE}/mbedtls-arm64/usr
    ${GPUNODE_CACHE}/llhttp-arm64/usr)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${GPUNODE_CACHE}/glibc-2.28-aarch64/aarch64-conda-linux-gnu/sysroot)

# What `cmake --install` and the packages hold. The simulator is never part of it.
include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/Licenses.cmake)

# The binary writes its own man pages and completion scripts.
set(manual ${PROJECT_BINARY_DIR}/manual)
add_custom_command(
  OUTPUT ${manual}/gpunode.bash ${manual}/gpunode.zsh ${manual}/gpunode.fish
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${manual}/man1
  COMMAND ${CMAKE_COMMAND} -E make_directory ${manual}/man1
  # A relative path, since under qemu "/" is the sysroot.
  COMMAND gpunode manual manual/man1
  COMMAND gpunode completion bash >${manual}/gpunode.bash
  COMMAND gpunode completion zsh >${manual}/gpunode.zsh
  COMMAND gpunode completion fish >${manual}/gpunode.fish
  DEPENDS gpunode
  COMMENT "Writing the man pages and the completion scripts")
add_custom_target(manual ALL DEPENDS ${manual}/gpunode.bash)

set(data ${CMAKE_INSTALL_DATADIR})
install(TARGETS gpunode)
install(FILES ${PROJECT_BINARY_DIR}/gpunode-runtime ${PROJECT_BINARY_DIR}/kubectl-gpunode TYPE BIN)
install(DIRECTORY deploy/systemd/ DESTINATION lib/systemd/system)
install(FILES deploy/udev/71-gpunode.rules DESTINATION lib/udev/rules.d)
install(FILES deploy/prometheus/gpunode-alerts.yaml deploy/prometheus/gpunode-repair-alerts.yaml
              deploy/grafana/gpunode.json DESTINATION ${data}/gpunode)
install(DIRECTORY deploy/slurm DESTINATION ${data}/gpunode USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${manual}/man1 TYPE MAN)
install(FILES ${manual}/gpunode.bash DESTINATION ${data}/bash-completion/completions RENAME gpunode)
install(FILES ${manual}/gpunode.fish DESTINATION ${data}/fish/vendor_completions.d)
# Debian's zsh looks in vendor-completions; under /usr/local, and on other distributions, it looks in site-functions.
foreach(directory site-functions vendor-completions)
  install(FILES ${manual}/gpunode.zsh DESTINATION ${data}/zsh/${directory} RENAME _gpunode)
endforeach()
install(FILES LICENSE README.md CHANGELOG.md SECURITY.md TYPE DOC)
install(DIRECTORY docs ${GPUNODE_LICENSES} TYPE DOC)

set(packages ${PROJECT_BINARY_DIR}/packages)
set(CPACK_GENERATOR DEB RPM TGZ)
set(CPACK_PACKAGE_CONTACT "The gpunode authors")
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_PACKAGE_DESCRIPTION "Examines a GPU node from the hardware to the workload, and says what is wrong,
what shows it, and which commands mend it.")
set(CPACK_PACKAGE_DIRECTORY ${packages})
set(CPACK_PACKAGE_FILE_NAME gpunode-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
endif()
if(GPUNODE_SYSROOT)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_PACKAGE_GROUP Applications/System)
set(CPACK_RPM_PACKAGE_LICENSE Apache-2.0)
set(CPACK_PACKAGE_RELOCATABLE OFF)
# The files go in as they were installed, and rpm must not claim the directories of other packages.
set(CPACK_RPM_SPEC_MORE_DEFINE "%define __os_install_post %{nil}\n%define _build_id_links none")
foreach(directory lib/systemd lib/systemd/system lib/udev lib/udev/rules.d share/man share/man/man1
               share/bash-completion share/bash-completion/completions share/fish share/fish/vendor_completions.d
               share/zsh share/zsh/site-functions)
  list(APPEND CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/${directory})
endforeach()
include(CPack)

if(MISSING_LICENSES)
  list(JOIN MISSING_LICENSES ", " missing)
  add_custom_target(packages
    COMMAND ${CMAKE_COMMAND} -E echo "Cannot package: there is no share/doc/PACKAGE/copyright for ${missing}."
    COMMAND ${CMAKE_COMMAND} -E false
    VERBATIM)
  return()
endif()
if(GPUNODE_SYSROOT)
  set(toolchain_flag --toolchain ${GPUNODE_SYSROOT}/../..)
endif()
add_custom_target(packages
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${packages}
  COMMAND ${CMAKE_CPACK_COMMAND} --config CPackConfig.cmake
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${packages}/_CPack_Packages
  COMMAND ${CMAKE_STRIP} -o gpunode.stripped $<TARGET_FILE:gpunode>
  COMMAND ${PROJECT_SOURCE_DIR}/tools/build_image.py --binary gpunode.stripped --licenses ${GPUNODE_LICENSES}
          --output ${packages}/gpunode-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}.oci.tar
  COMMAND ${PROJECT_SOURCE_DIR}/tools/build_sbom.py --binary gpunode.stripped --libraries ${GPUNODE_LIBRARIES}
          ${toolchain_flag} --output ${packages}/gpunode-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}.cdx.json
  DEPENDS manual
  VERBATIM)

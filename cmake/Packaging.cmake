# What `cmake --install` and the packages hold. The simulator is never part of it.
include(GNUInstallDirs)
install(TARGETS gpunode)
install(FILES ${PROJECT_BINARY_DIR}/gpunode-runtime TYPE BIN)
install(DIRECTORY deploy/systemd/ DESTINATION lib/systemd/system)
install(FILES deploy/prometheus/gpunode-alerts.yaml deploy/grafana/gpunode.json
        DESTINATION ${CMAKE_INSTALL_DATADIR}/gpunode)
install(FILES deploy/udev/71-gpunode.rules DESTINATION lib/udev/rules.d)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The gpunode authors")
set(CPACK_PACKAGE_DESCRIPTION "Examines a GPU node from the hardware to the workload, and says what is wrong,
what shows it, and which commands mend it.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME gpunode-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)

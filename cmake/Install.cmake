# What `cmake --install` and the Debian package hold. The programs find the rest from their own folder, so any prefix works.
set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/warpglass.1.gz ${generated}/warpglass.bash ${generated}/warpglass.zsh
  COMMAND warpglass write-manual man ${generated}/warpglass.1
  COMMAND gzip -9nf ${generated}/warpglass.1
  COMMAND warpglass write-manual bash ${generated}/warpglass.bash
  COMMAND warpglass write-manual zsh ${generated}/warpglass.zsh
  DEPENDS warpglass
  VERBATIM)
add_custom_target(manual ALL DEPENDS ${generated}/warpglass.1.gz)

install(TARGETS warpglass DESTINATION bin)
install(TARGETS warpglass_vulkan DESTINATION lib/warpglass)
install(FILES ${WG_RECORDER_DIR}/warpglass_layer.json DESTINATION lib/warpglass)
if(TARGET warpglass_cuda)
  install(TARGETS warpglass_cuda DESTINATION lib/warpglass)
endif()
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/warpglass DESTINATION share)
install(FILES ${generated}/warpglass.1.gz DESTINATION share/man/man1)
install(FILES ${generated}/warpglass.bash DESTINATION share/bash-completion/completions RENAME warpglass)
install(FILES ${generated}/warpglass.zsh DESTINATION share/zsh/vendor-completions RENAME _warpglass)
install(FILES README.md LICENSE DESTINATION share/doc/warpglass)
install(DIRECTORY docs DESTINATION share/doc/warpglass)

set(CPACK_DEBIAN_PACKAGE_DEPENDS "libvulkan1")
if(WARPGLASS_GUI)
  install(TARGETS warpglass-gui DESTINATION bin)
  install(FILES ${generated}/warpglass.1.gz DESTINATION share/man/man1 RENAME warpglass-gui.1.gz)
  install(FILES resources/desktop/warpglass.desktop DESTINATION share/applications)
  install(FILES resources/desktop/warpglass.xml DESTINATION share/mime/packages)
  install(FILES resources/icons/warpglass.svg DESTINATION share/icons/hicolor/scalable/apps)
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", qt6-qpa-plugins, fonts-dejavu-core")
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME warpglass)
set(CPACK_PACKAGE_CONTACT "The Warpglass project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "profiler and debugger for GPU compute")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Runs an ONNX model as fused Vulkan or CUDA kernels, or records any Vulkan or
CUDA program, and ties each pass's time, buffers, code and bindings together.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "mesa-vulkan-drivers, glslang-tools, spirv-cross, openssh-client")
include(CPack)

# Nothing that is installed names the prefix, so it can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(share ${CMAKE_INSTALL_DATADIR}/verglas)

# Keeps the folders of a site's MPI and cuFFT, which are seldom the system's.
set_target_properties(verglas PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS verglas)
install(PROGRAMS packaging/verglas_relion_home TYPE BIN)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/installed_relion)
foreach(name relion_refine relion_refine_mpi relion_postprocess relion_postprocess_mpi
             relion_ctf_refine relion_ctf_refine_mpi relion_particle_subtract relion_particle_subtract_mpi
             relion_particle_symmetry_expand relion_flex_analyse relion_mask_create relion_align_symmetry)
  file(CREATE_LINK ../../../bin/verglas ${PROJECT_BINARY_DIR}/installed_relion/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/installed_relion/ DESTINATION libexec/verglas/relion)

install(FILES packaging/verglas.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  RENAME verglas)
install(FILES packaging/modulefile DESTINATION share/modulefiles/verglas RENAME ${PROJECT_VERSION})
install(FILES data/regression.star DESTINATION ${share})
install(DIRECTORY data/example scripts/slurm DESTINATION ${share} USE_SOURCE_PERMISSIONS)
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/verglas)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/verglas)

# The memory manager, as Verglas::memory.
set(headers base/error base/view memory/pool runtime/host_runtime runtime/runtime)
if(VERGLAS_HAS_CUDA)
  list(APPEND headers runtime/cuda_runtime runtime/staged_stream)
endif()
foreach(header ${headers})
  cmake_path(GET header PARENT_PATH module)
  install(FILES include/verglas/${header}.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/verglas/${module})
endforeach()
foreach(module base runtime memory)
  set_target_properties(verglas_${module} PROPERTIES EXPORT_NAME ${module} POSITION_INDEPENDENT_CODE ON)
  target_compile_features(verglas_${module} INTERFACE cxx_std_20)
  install(TARGETS verglas_${module} EXPORT Verglas INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Verglas)
install(EXPORT Verglas NAMESPACE Verglas:: FILE VerglasTargets.cmake DESTINATION ${package})
configure_file(packaging/VerglasConfig.cmake.in VerglasConfig.cmake @ONLY)
write_basic_package_version_file(VerglasConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/VerglasConfig.cmake ${PROJECT_BINARY_DIR}/VerglasConfigVersion.cmake
  DESTINATION ${package})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME verglas)
set(CPACK_PACKAGE_DESCRIPTION "It takes the commands and files of relion_refine_mpi.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS mpi-default-bin)
set(CPACK_PACKAGE_CONTACT "Built locally" CACHE STRING "The package's maintainer at your site")
include(CPack)

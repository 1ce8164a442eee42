# The CUDA build, executed on the host. The stand-ins come first on the link line and define every
# call that Verglas makes, so nothing of NVIDIA's libraries is linked in. Never installed.
add_library(verglas_stand_ins OBJECT arithmetic.cpp counts.cpp cuda_launch.cpp cuda_runtime.cpp
  cufft.cpp device_memory.cpp exchange.cpp grid.cpp memory_access.cpp streams.cpp translator.cpp)
target_include_directories(verglas_stand_ins SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(verglas_stand_ins PUBLIC verglas_io verglas_fourier PRIVATE Eigen3::Eigen)
target_compile_definitions(verglas_stand_ins PRIVATE VERGLAS_PTX_FOLDER="${VERGLAS_PTX_FOLDER}")
set_target_properties(verglas_stand_ins PROPERTIES UNITY_BUILD OFF)
# A warp is a few of this machine's vectors. Integers wrap, and nothing is fused, as PTX has it.
target_compile_options(verglas_stand_ins PRIVATE -march=native -fwrapv -ffp-contract=off)

add_executable(verglas_on_ptx)
target_link_libraries(verglas_on_ptx PRIVATE verglas_stand_ins verglas_cli)

add_library(verglas_probes STATIC probes.cu)
target_link_libraries(verglas_probes PRIVATE verglas_options)
verglas_keep_ptx(verglas_probes)

add_executable(verglas_tests_on_ptx costs_test.cpp jobs_test.cpp stand_in_test.cpp)
target_link_libraries(verglas_tests_on_ptx PRIVATE verglas_stand_ins verglas_test_code verglas_probes)
add_dependencies(verglas_tests_on_ptx verglas_on_ptx)
add_dependencies(verglas_tests verglas_tests_on_ptx)

# It takes the other stand-ins from the program that loads it.
add_library(verglas_cublas_stand_in MODULE cublas_lt.cpp)
target_include_directories(verglas_cublas_stand_in SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(verglas_cublas_stand_in PRIVATE verglas_options fmt::fmt Eigen3::Eigen)
# g++ 12 finds fault with its own AVX-512 headers, as Eigen uses them.
target_compile_options(verglas_cublas_stand_in PRIVATE -march=native
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
set_target_properties(verglas_cublas_stand_in PROPERTIES
  OUTPUT_NAME cublasLt SUFFIX .so.${CUDAToolkit_VERSION_MAJOR})

foreach(program verglas_on_ptx verglas_tests_on_ptx)
  add_dependencies(${program} verglas_cublas_stand_in)
  set_target_properties(${program} PROPERTIES ENABLE_EXPORTS ON)
  # An RPATH, unlike a RUNPATH, comes before the real library's folder in LD_LIBRARY_PATH.
  target_link_options(${program} PRIVATE
    LINKER:--as-needed,--disable-new-dtags,-rpath,${CMAKE_CURRENT_BINARY_DIR})
endforeach()

# The slowest test of all is among these. The cost starts them first, so no core idles at the end.
gtest_discover_tests(verglas_tests_on_ptx DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_PREFIX ptx.
  TEST_FILTER */cuda:StandIns.*:KernelCosts.*:OnPtx.* PROPERTIES LABELS ptx COST 100)

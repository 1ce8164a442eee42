add_library(verglas_workload STATIC support/workload.cpp)
target_link_libraries(verglas_workload PUBLIC verglas_refine verglas_tools hwy::hwy)

add_library(verglas_test_code OBJECT
  support/microscope.cpp support/oracle.cpp support/program.cpp support/scene.cpp
  base/modules_test.cpp base/text_test.cpp
  cli/bad_input_test.cpp cli/classify_test.cpp cli/cluster_test.cpp cli/dirty_data_test.cpp
  cli/memory_test.cpp cli/optics_test.cpp cli/pipeline_test.cpp cli/real_data_test.cpp
  cli/refine_test.cpp cli/relion_test.cpp cli/results_test.cpp cli/resume_test.cpp
  cli/foreign_files_test.cpp cli/install_test.cpp cli/launcher_test.cpp cli/outputs_test.cpp
  cli/better_maps_test.cpp cli/optics_refinement_test.cpp cli/resolution_test.cpp cli/wrong_input_test.cpp
  cli/helix_test.cpp cli/motion_test.cpp cli/tilt_test.cpp cli/auto_test.cpp
  cli/manual_test.cpp cli/report_test.cpp
  cli/released_test.cpp cli/search_test.cpp cli/tools_test.cpp
  device/dispatch_test.cpp device/emulator_test.cpp device/relion_test.cpp device/shortcuts_test.cpp
  device/climb_test.cpp device/fft_test.cpp device/local_filter_test.cpp device/stages_test.cpp
  geometry/geometry_test.cpp geometry/screw_test.cpp
  io/formats_test.cpp io/mrc_test.cpp io/star_test.cpp
  memory/failure_test.cpp memory/pool_test.cpp memory/trace_test.cpp
  refine/workers_test.cpp refine/memory_plan_test.cpp refine/schedule_test.cpp
  refine/transactions_test.cpp refine/library_test.cpp)
target_link_libraries(verglas_test_code PUBLIC verglas_workload nlohmann_json::nlohmann_json
  GTest::gtest_main GTest::gmock rapidcheck PNG::PNG cereal::cereal)
# Only the oracle's loops are worth the compiler's time.
target_compile_options(verglas_test_code PUBLIC -O0)
set_source_files_properties(support/microscope.cpp support/oracle.cpp PROPERTIES COMPILE_OPTIONS -O2)
target_compile_definitions(verglas_test_code PUBLIC VERGLAS_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  VERGLAS_BINARY_DIR="${PROJECT_BINARY_DIR}"
  VERGLAS_COMPILER="${CMAKE_CXX_COMPILER} ${CMAKE_CXX_FLAGS}")

# One program, beside the verglas that its end-to-end tests run.
add_executable(verglas_tests)
target_link_libraries(verglas_tests PRIVATE verglas_test_code)
add_dependencies(verglas_tests verglas)

# Faults that tests preload into the program.
foreach(fault full_disk strict_mpi)
  add_library(verglas_${fault} MODULE support/${fault}.cpp)
  target_link_libraries(verglas_${fault} PRIVATE verglas_options)
  add_dependencies(verglas_tests verglas_${fault})
endforeach()
target_link_libraries(verglas_full_disk PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(verglas_strict_mpi PRIVATE MPI::MPI_CXX)

include(GoogleTest)
gtest_discover_tests(verglas_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER -*/cuda)
gtest_discover_tests(verglas_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER */cuda
  PROPERTIES LABELS gpu)
if(VERGLAS_HAS_CUDA)
  add_subdirectory(ptx)
endif()

add_executable(verglas_replay benchmarks/replay.cpp)
target_link_libraries(verglas_replay PRIVATE verglas_memory)
if(VERGLAS_HAS_CUDA)
  target_compile_definitions(verglas_replay PRIVATE VERGLAS_HAS_CUDA)
  target_link_libraries(verglas_replay PRIVATE CUDA::cudart_static)
endif()
add_executable(verglas_reduction benchmarks/reduction.cpp)
target_link_libraries(verglas_reduction PRIVATE verglas_refine MPI::MPI_CXX)
add_executable(verglas_example ../data/example/pool_example.cpp)
target_link_libraries(verglas_example PRIVATE verglas_memory)
add_executable(verglas_scaling benchmarks/scaling.cpp)
target_link_libraries(verglas_scaling PRIVATE verglas_refine)
# Benchmarks and the example are built with the tests, which keeps them compiling.
add_dependencies(verglas_tests verglas_example verglas_replay verglas_reduction verglas_scaling)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(verglas_benchmarks benchmarks/ceilings.cpp benchmarks/kernels.cpp)
  target_link_libraries(verglas_benchmarks PRIVATE verglas_workload benchmark::benchmark)
  verglas_for_each_instruction_set(benchmarks/ceilings.cpp)
  add_dependencies(verglas_tests verglas_benchmarks)
endif()

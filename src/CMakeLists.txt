verglas_module(base SOURCES error.cpp log.cpp process.cpp text.cpp)
target_link_libraries(verglas_base PUBLIC fmt::fmt Threads::Threads)

verglas_module(io USES base LIBRARIES Eigen3::Eigen PkgConfig::XXHASH ZLIB::ZLIB
  SOURCES checksum.cpp file.cpp file_set.cpp foreign_formats.cpp lock_file.cpp mrc_reader.cpp
          mrc_writer.cpp output_files.cpp record_array.cpp spider_header.cpp star_reader.cpp
          star_table.cpp star_writer.cpp atomic_model.cpp)
target_include_directories(verglas_io SYSTEM PRIVATE ${GEMMI_INCLUDE_DIR})
# Its parsers take the compiler far longer than any model takes to read, and clang refuses those of
# gemmi 0.5 as C++20. They shift negative numbers, as both compilers allow.
set_source_files_properties(io/atomic_model.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "-O1;-std=c++17;-fno-sanitize=shift-base")

verglas_module(geometry USES base LIBRARIES Eigen3::Eigen
  SOURCES direction_grid.cpp point_group.cpp rotation.cpp sampling.cpp)

verglas_module(fourier USES base LIBRARIES PkgConfig::FFTW
  SOURCES directional_fsc.cpp fftw_plan.cpp half_transform.cpp maps.cpp masked_fsc.cpp)

verglas_module(comm USES base LIBRARIES MPI::MPI_CXX
  SOURCES heartbeat.cpp in_process_transport.cpp mpi_messages.cpp mpi_transport.cpp mpi_windows.cpp
          transport.cpp)

verglas_module(runtime USES base SOURCES emulated_runtime.cpp host_runtime.cpp scheduler.cpp staged_stream.cpp)

verglas_module(memory USES runtime SOURCES compaction.cpp offset_allocator.cpp pool.cpp trace.cpp)

verglas_module(device USES memory fourier LIBRARIES Eigen3::Eigen hwy::hwy OpenMP::OpenMP_CXX
  SOURCES band_mixer.cpp class_volumes.cpp device.cpp fixed_fft.cpp host_fft.cpp volume_fft.cpp
          cpu/cpu_device.cpp cpu/harmonics.cpp cpu/insertion.cpp
          cpu/plain_kernels.cpp cpu/scoring.cpp cpu/single_slices.cpp cpu/spinning.cpp
          cpu/transforms.cpp
          emulated/emulated_device.cpp emulated/half_precision.cpp emulated/race_checker.cpp)
verglas_for_each_instruction_set(
  device/cpu/harmonics.cpp device/cpu/insertion.cpp device/cpu/plain_kernels.cpp device/cpu/scoring.cpp
  device/cpu/single_slices.cpp device/cpu/spinning.cpp device/cpu/transforms.cpp)

if(VERGLAS_HAS_CUDA)
  target_sources(verglas_runtime PRIVATE runtime/cuda_runtime.cpp)
  target_link_libraries(verglas_runtime PRIVATE CUDA::cudart_static
    INTERFACE $<INSTALL_INTERFACE:CUDA::cudart_static>)
  target_sources(verglas_device PRIVATE device/cuda/cuda_device.cpp device/cuda/library_product.cpp)
  target_link_libraries(verglas_device PRIVATE verglas_gpu_kernels CUDA::cufft ${CMAKE_DL_LIBS})
else()
  target_sources(verglas_device PRIVATE device/cuda/absent.cpp)
endif()

verglas_module(model USES io geometry fourier LIBRARIES Eigen3::Eigen
  SOURCES aberrations.cpp angular_distribution.cpp bodies.cpp cryosparc_reader.cpp filaments.cpp fit.cpp
          half_sets.cpp helical_maps.cpp screw_search.cpp
          image_check.cpp mask_check.cpp model_reader.cpp model_writer.cpp mtf.cpp
          optics_evidence.cpp optics_groups.cpp optics_table.cpp
          particle.cpp particle_reader.cpp particle_tables.cpp particle_writer.cpp rejections.cpp
          stack_check.cpp tilt_series.cpp)

verglas_module(expectation USES model device LIBRARIES Eigen3::Eigen
  SOURCES accuracy.cpp background_stage.cpp batch.cpp climb.cpp coarse_pass.cpp component_stage.cpp
          dense_scorer.cpp disc_table.cpp
          fine_pass.cpp harmonic_bank.cpp harmonic_scorer.cpp image_stage.cpp initial_noise.cpp local_priors.cpp
          local_scorer.cpp optics_stage.cpp outcome.cpp pipeline.cpp prepare_stage.cpp priors.cpp reference_energy.cpp
          rescorer.cpp search_plan.cpp tensor_scorer.cpp
          tilts/pose_prior.cpp tilts/tilt_batch.cpp tilts/tilt_climb.cpp tilts/tilt_search.cpp)
# Eigen would order its sums by the sizes of each node's caches.
target_compile_definitions(verglas_expectation PRIVATE EIGEN_NO_CPUID)

verglas_module(maximization USES model device LIBRARIES Eigen3::Eigen
  SOURCES ctf_fits.cpp gradient.cpp group_fits.cpp local_filter.cpp optics_refinement.cpp
          parameters.cpp particle_weights.cpp reconstruction.cpp sums.cpp)

verglas_module(report USES model LIBRARIES PNG::PNG cereal::cereal nlohmann_json::nlohmann_json
  SOURCES chart.cpp components.cpp decisions.cpp figure.cpp findings.cpp gallery.cpp helix_charts.cpp
          optics_charts.cpp page.cpp paper.cpp pictures.cpp record.cpp resolution_charts.cpp
          run_files.cpp run_page.cpp sharpening.cpp surface.cpp)
# Text takes the compiler long and the program no time, and only the pictures are worth more.
target_compile_options(verglas_report PRIVATE -O1)
set_source_files_properties(report/pictures.cpp report/surface.cpp PROPERTIES COMPILE_OPTIONS -O2)

verglas_module(refine USES expectation maximization comm report
  LIBRARIES cereal::cereal Eigen3::Eigen nlohmann_json::nlohmann_json
  SOURCES best.cpp gpu_list.cpp helix_choices.cpp local_workers.cpp
          map_grids.cpp map_inputs.cpp masks.cpp
          optics_choices.cpp protocol.cpp run.cpp schedule.cpp tilt_choices.cpp
          checks/contrast_check.cpp checks/image_checks.cpp checks/input_checks.cpp
          checks/job_checks.cpp checks/reference_checks.cpp checks/row_checks.cpp
          checkpoint/checkpoint.cpp checkpoint/optimiser_table.cpp checkpoint/resume.cpp
          checkpoint/saved_pass.cpp checkpoint/stored_precision.cpp
          flags/job_flags.cpp flags/setting_table.cpp flags/unbuilt_flags.cpp
          master/checkpoint_writer.cpp master/ctf_job.cpp master/defocus_hand.cpp
          master/optics_update.cpp
          master/posed_particles.cpp
          master/dispatcher.cpp master/gathered_sums.cpp master/job.cpp
          master/live_report.cpp master/master.cpp master/model_update.cpp master/node_setup.cpp
          master/pass.cpp master/reconstruction_job.cpp master/run_log.cpp master/run_record.cpp
          master/screening.cpp master/starting_models.cpp master/stop_rules.cpp master/tasks.cpp
          master/workers.cpp master/steps/external_maps.cpp master/steps/local_symmetry.cpp
          master/steps/helical_symmetry.cpp master/recipes/filaments.cpp
          master/motion/body_motions.cpp master/motion/component_files.cpp
          master/motion/subtracted_files.cpp master/motion/subtraction_job.cpp
          master/motion/variability_job.cpp
          master/parts/bodies.cpp master/parts/focus.cpp master/parts/parts.cpp master/parts/start.cpp
          master/recipes/classification.cpp master/recipes/gradient.cpp master/recipes/recipe.cpp
          master/recipes/refinement.cpp
          plan/forecast.cpp plan/image_placement.cpp plan/job_shape.cpp plan/memory_plan.cpp
          worker/batch_runner.cpp worker/device_work.cpp worker/host_limit.cpp worker/image_store.cpp
          worker/batch_threads.cpp worker/reducer.cpp worker/scratch_file.cpp worker/sums_file.cpp
          worker/stored_sums.cpp worker/worker.cpp)

verglas_module(tools USES device report LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json
                                                 OpenMP::OpenMP_CXX
  SOURCES align.cpp auto_mask.cpp compare.cpp expand.cpp half_map_checks.cpp image_maker.cpp
          local_resolution.cpp local_resolution_files.cpp phantom.cpp postprocess.cpp
          regress.cpp segments.cpp simulate.cpp subtomograms.cpp suite.cpp
          align_symmetry.cpp class_ranks.cpp mask.cpp model_maps.cpp select.cpp symmetry_axes.cpp)

verglas_module(workflow USES refine tools SOURCES automatic.cpp chain.cpp sample.cpp starting_map.cpp)
target_compile_options(verglas_workflow PRIVATE -O1)

add_library(verglas_cli OBJECT
  cli/benchmark.cpp cli/build_description.cpp cli/ctf_refine_command.cpp cli/doctor.cpp
  cli/exit_marker.cpp cli/handover.cpp cli/helix_search_command.cpp
  cli/launch.cpp cli/main.cpp cli/motion_commands.cpp cli/output_lock.cpp
  cli/postprocess_command.cpp
  cli/reconstruct_command.cpp cli/refine_command.cpp cli/refine_help.cpp cli/tool_commands.cpp
  cli/auto_command.cpp cli/small_tool_commands.cpp)
# A sanitizer brings its own operator new.
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  target_sources(verglas_cli PRIVATE cli/heap.cpp)
endif()
set_source_files_properties(cli/heap.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
verglas_describe_build(cli/build_description.cpp)
target_link_libraries(verglas_cli PRIVATE verglas_workflow CLI11::CLI11
                                          nlohmann_json::nlohmann_json)
# These run once, so the compiler's time matters more than theirs.
target_compile_options(verglas_cli PRIVATE -O1)
add_executable(verglas)
target_link_libraries(verglas PRIVATE verglas_cli)

# A folder to put first on the PATH.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/relion)
foreach(name ${VERGLAS_RELION_NAMES})
  file(CREATE_LINK ../bin/verglas ${PROJECT_BINARY_DIR}/relion/${name} SYMBOLIC)
endforeach()

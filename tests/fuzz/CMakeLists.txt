# The checkpoint's loader is compiled here, which spares the fuzzers a build of the devices.
list(APPEND loader checkpoint/checkpoint.cpp checkpoint/optimiser_table.cpp
  checkpoint/stored_precision.cpp flags/setting_table.cpp gpu_list.cpp helix_choices.cpp
  optics_choices.cpp schedule.cpp tilt_choices.cpp)
list(TRANSFORM loader PREPEND ${PROJECT_SOURCE_DIR}/src/refine/)
add_executable(verglas_fuzz readers.cpp ${loader})
target_link_libraries(verglas_fuzz PRIVATE verglas_report)
target_link_options(verglas_fuzz PRIVATE -fsanitize=fuzzer)

add_library(verglas_options INTERFACE)
target_include_directories(verglas_options INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
# No code reads errno after a maths function or unmasks floating-point traps. Saying so lets loops
# with roots and comparisons vectorise, and changes no result.
target_compile_options(verglas_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wpedantic;-fno-math-errno;-fno-trapping-math>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${VERGLAS_WERROR}>>:-Werror>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${VERGLAS_WERROR}>>:-Werror=all-warnings>")

# The programs of RELION's that Verglas stands in for.
set(VERGLAS_RELION_NAMES relion_refine relion_refine_mpi relion_postprocess relion_postprocess_mpi
  relion_ctf_refine relion_ctf_refine_mpi relion_particle_subtract relion_particle_subtract_mpi
  relion_particle_symmetry_expand relion_flex_analyse relion_mask_create relion_align_symmetry)

# verglas_module(NAME SOURCES files... USES modules... LIBRARIES private libraries...)
function(verglas_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "SOURCES;USES;LIBRARIES")
  list(TRANSFORM module_SOURCES PREPEND ${name}/)
  list(TRANSFORM module_USES PREPEND verglas_)
  add_library(verglas_${name} STATIC ${module_SOURCES})
  target_link_libraries(verglas_${name} PUBLIC $<BUILD_INTERFACE:verglas_options> ${module_USES}
    PRIVATE ${module_LIBRARIES})
endfunction()

# For sources that Highway compiles several times. Tiles are eight floats, in one vector or two. So
# its one-lane fallback is left out by making SSSE3 or NEON the baseline, along with targets that add
# nothing and those of SVE, whose vectors cannot be members of a struct. Highway counts the
# cryptographic extension as part of NEON.
function(verglas_for_each_instruction_set)
  set(baseline_x86_64 -mssse3)
  set(baseline_aarch64 -march=armv8-a+crypto)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
    COMPILE_OPTIONS "${baseline_${CMAKE_SYSTEM_PROCESSOR}}"
    COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(HWY_SCALAR|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
endfunction()

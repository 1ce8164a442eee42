#!/usr/bin/env bash
# Fuzzes readers with libFuzzer, under the address and undefined-behaviour sanitizers, in
# build-fuzz/READER. An input that fails is left there. Usage: fuzz.sh SECONDS [READER]...
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

seconds=${1:?give the seconds for each reader}
shift
(($# > 0)) || set -- star cryosparc mrc checkpoint model bodies tilts filaments results
command -v verglas >/dev/null || use_verglas
install_packages clang-19 llvm-19 libclang-rt-19-dev libomp-19-dev
build=$root/build-fuzz
build_target verglas_fuzz -DVERGLAS_FUZZ=ON -DVERGLAS_CUDA=OFF -DVERGLAS_TESTS=OFF \
  -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=Sanitized \
  "-DCMAKE_CXX_FLAGS=-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"

make_seeds() {
  verglas simulate --o . --particles 12 --box 16
  case $1 in
    star)
      cp truth.star seeds/new
      printf '%s\n' data_ loop_ _rln{ImageName,Voltage,SphericalAberration,Defocus{U,V,Angle},OriginX,DetectorPixelSize,Magnification,BeamTiltX} \
        {1,2,3}'@stacks/mic00000.mrcs 300 2.7 9000 9000 0 1.5 5 10000 0.2' >seeds/old
      sed '/^_rlnImageDim/a _rlnOddZernike\n_rlnMagMat01
        /opticsGroup1/s/$/ [1,2,3,4,5,6] 0.01/' truth.star >seeds/optics
      ;;
    cryosparc)
      local header="{'descr': [('blob/path', '|S20'), ('blob/idx', '<u4'), ('blob/psize_A', '<f4'), ('ctf/accel_kv', '<f4'), \
('ctf/cs_mm', '<f4'), ('ctf/amp_contrast', '<f4'), ('ctf/df1_A', '<f4'), ('ctf/df2_A', '<f4'), ('ctf/df_angle_rad', '<f4'), \
('alignments3D/pose', '<f4', (3,)), ('alignments3D/shift', '<f4', (2,))], 'fortran_order': False, 'shape': (2,), }"
      printf '\x93NUMPY\x01\x00\xf6\x01%-501s\n' "$header" >seeds/particles
      for row in 0 1; do
        printf 'stacks/mic00000.mrcs%b\0\0\0' "\\x0$row"
        printf '\0\0\0\x3f%.0s' {1..12}
      done >>seeds/particles
      ;;
    model)
      printf '%s\n' 'CRYST1   10.000   10.000   10.000  90.00  90.00  90.00 P 1' 'SEQRES   1 A    1  ALA' \
        'HELIX    1   1 ALA A    1  ALA A    1  1' 'SSBOND   1 CYS A    1    CYS A    2' 'MODEL        1' \
        'ATOM      1  CA  ALA A   1       1.000   2.000   3.000  1.00 20.00           C' TER ENDMDL >seeds/pdb
      printf '%s\n' data_a loop_ _atom_site.{id,type_symbol,label_{atom,alt,comp,asym}_id,Cartn_{x,y,z},occupancy,B_iso_or_equiv,auth_seq_id} \
        '1 C CA . ALA A 1 2 3 1 20 1' >seeds/cif
      ;;
    bodies)
      printf '%s\n' data_ loop_ _rlnBody{MaskName,RotateRelativeTo,SigmaAngles,SigmaOffsetAngst} 'a 2 10 2' 'abc 1 10 2' >seeds/relative
      printf '%s\n' data_ loop_ _rlnBody{MaskName,RotateDirection{X,Y,Z},Sigma{Rot,Tilt,Psi,Offset},ReferenceName} \
        {a,abc}' 0 0 1 5 5 5 2 None' >seeds/directions
      ;;
    tilts)
      verglas simulate --o . --particles 4 --box 16 --tilts 3
      { cat truth.star && printf '\f' && cat tomograms.star; } >seeds/simulated
      ;;
    filaments)
      verglas simulate --o . --particles 44 --box 16 --helical_rise 20 --helical_twist 30
      cp particles.star truth.star seeds
      ;;
    results)
      verglas refine --i particles.star --o run --ctf --ref truth.mrc --healpix_order 0 --auto_refine --split_random_halves \
        --auto_local_healpix_order 1
      verglas postprocess --i run_half1_class001_unfil.mrc --auto_mask --auto_bfac --autob_lowres 300 --skip_fsc_weighting --o post
      { sed '/^data_cones/,/^data_dir/{/^data_dir/!d}' post.star && printf '\f' && cat run_run.json; } >seeds/run
      ;;
    mrc)
      cp truth.mrc stacks/mic00000.mrcs seeds
      gzip <truth.mrc >seeds/zipped
      # A Spider image of 4 by 4 pixels, with a header of 64 records.
      local zero='\0\0\0\0' one='\0\0\x80\x3f' four='\0\0\x80\x40'
      printf '%b' "$one$four$zero$zero$one" "$zero"{,,,,,} "$four" '\0\0\x80\x42' "$zero"{,,,,,,,} '\0\0\x80\x44\0\0\x80\x41' >seeds/spider
      truncate -s 1088 seeds/spider
      ;;
    checkpoint)
      for job in '--K 2 --grad' '--ref truth.mrc --healpix_order 0'; do
        read -ra flags <<<"$job"
        verglas refine --i particles.star --o run --iter 1 --ctf "${flags[@]}"
        for part in optimiser sampling model data; do cat "run_it001_$part.star" && printf '\f'; done >"seeds/${flags[0]#--}"
      done
      sed '/^data_optimiser_verglas/d; /^_vgl/d; /NrOpticsGroups/d' seeds/ref | grep -av '^loop_ $\|^ *run_it[^ ]* [0-9a-f]* $' |
        sed '/^_rln.* #1 $/i loop_' >seeds/relion
      ;;
  esac
}

for reader in "$@"; do
  mkdir -p "$build/$reader/seeds"
  cd "$build/$reader"
  make_seeds "$reader" >seeds.log
  VERGLAS_FUZZ=$reader "$build/bin/verglas_fuzz" seeds -max_total_time="$seconds" -max_len=24000 \
    -timeout=20 -malloc_limit_mb=512 -close_fd_mask=3 -verbosity=0 -print_funcs=0 -print_final_stats=1
done

  # What ci/wheel adds to the toolchain and libraries of environment.yml.
  - sysroot_linux-64=2.28
  # For cuda.* and faulty.cuda_*. nvcc takes no newer GCC than 15.
  - cuda-nvcc-impl=13.0.88
  - gxx=14.3.0
  # Making and checking the wheel
  - auditwheel=6.6.0
  - patchelf=0.17.2
  - pip=26.2.1
  - py-lief=0.17.6
  - pytest=9.*
  - python=3.13
  - scikit-build-core=1.1.1

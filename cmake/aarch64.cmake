# The toolchain for 64-bit Arm: Debian's cross compiler, with the libraries under CMAKE_SYSROOT.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()

# Packages that are only unpacked have not linked BLAS and LAPACK into the usual folder.
set(folder ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu)
set(library_path ${CMAKE_SYSROOT}/lib/aarch64-linux-gnu:${folder}:${folder}/blas:${folder}/lapack)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -Wl,-rpath-link,${library_path})
endforeach()
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${CMAKE_SYSROOT} -E LD_LIBRARY_PATH=${library_path})

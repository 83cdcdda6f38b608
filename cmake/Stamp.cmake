# Run at every build, as a script: writes what `caffe time -json` says of the build, if it has changed.
execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=* WORKING_DIRECTORY ${SOURCE}
                OUTPUT_VARIABLE COMMIT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT COMMIT OR NOT EXISTS ${SOURCE}/.git)
  set(COMMIT unknown)
endif()
set(text "")
foreach(fact VERSION COMMIT COMPILER OPTIMIZATION OPTIONS)
  string(APPEND text "#define CAFFE_STAMP_${fact} R\"fact(${${fact}})fact\"\n")
endforeach()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "${text}" @ONLY)

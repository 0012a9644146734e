set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

# No -march: vector code is compiled for each instruction set and chosen at run time.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
string(APPEND CMAKE_CXX_FLAGS " -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare"
       " -fno-semantic-interposition -fvisibility-inlines-hidden")

set(PADDLE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")
if(PADDLE_SANITIZE)
  # Optimising instrumented code doubles the build; only math/ needs it.
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1 -DNDEBUG -D_GLIBCXX_ASSERTIONS")
  string(APPEND CMAKE_CXX_FLAGS " -fsanitize=${PADDLE_SANITIZE} -fno-sanitize-recover=all")
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    string(APPEND CMAKE_CXX_FLAGS
           " -fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/sanitizer_ignores.txt")
  endif()
endif()

# paddle_precompile(TARGET [header ...]): parsing these is most of a compiler's and a linter's time.
# Clang leaves our own headers out: its linter would not report on them.
function(paddle_precompile target)
  target_precompile_headers(${target} PRIVATE <algorithm> <filesystem> <functional> <map> <optional>
    <ranges> <span> <fmt/format.h> <glog/logging.h> <google/protobuf/generated_message_reflection.h>
    <google/protobuf/message.h>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    list(FILTER ARGN INCLUDE REGEX "^<")
  endif()
  if(ARGN)
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()

find_program(LLD ld.lld)
if(LLD)
  add_link_options($<$<LINK_LANGUAGE:CXX>:-fuse-ld=lld>)  # links in a fifth of the time
endif()

# GCC knows a precompiled header's files by their bytes. Outside depend mode, ccache ignores comments
# and can return a stale one, whose files are then included twice.
find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

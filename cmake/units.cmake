# Most of a small file's compile time goes to its headers, and to templates that its neighbours need
# too. So the files of a folder are compiled, and linted, a few together: names in their unnamed
# namespaces must differ. Turn this off while you edit, for a quicker rebuild of one file.
option(CMAKE_UNITY_BUILD "Compile the files of a folder together" ON)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  string(APPEND CMAKE_CXX_FLAGS " -Wno-subobject-linkage")  # it takes each file for a header
endif()

function(paddle_group_sources target)
  set(most_files 14)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "^${PROJECT_SOURCE_DIR}/.*\\.cpp$")
  set(folders "")
  foreach(source ${sources})
    # A macro would reach the files after it, and Highway includes a file several times.
    file(STRINGS ${source} macros REGEX "^#define ")
    if(NOT macros)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME folder)
      list(APPEND folders ${folder})
      list(APPEND in_${folder} ${source})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES folders)
  foreach(folder ${folders})
    list(LENGTH in_${folder} count)
    set(index 0)
    foreach(source ${in_${folder}})
      math(EXPR unit "${index} * ((${count} - 1) / ${most_files} + 1) / ${count}")
      math(EXPR index "${index} + 1")
      set_source_files_properties(${source} TARGET_DIRECTORY ${target}
                                  PROPERTIES UNITY_GROUP ${folder}_${unit})
    endforeach()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

function(paddle_group_all_sources directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    paddle_group_sources(${target})
  endforeach()
  get_directory_property(below DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(each ${below})
    paddle_group_all_sources(${each})
  endforeach()
endfunction()

cmake_language(DEFER CALL paddle_group_all_sources ${PROJECT_SOURCE_DIR})

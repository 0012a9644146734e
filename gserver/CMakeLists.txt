paddle_folder(gserver LIBRARIES Boost::iostreams Threads::Threads ${SIMDJSON_LIBRARY}
              ${STB_LIBRARY})
target_precompile_headers(paddle_gserver PRIVATE layers/definition.h <glog/logging.h>)

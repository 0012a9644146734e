paddle_folder(gserver LIBRARIES Boost::iostreams Threads::Threads ${SIMDJSON_LIBRARY}
              ${STB_LIBRARY})
paddle_precompile(paddle_gserver layers/definition.h)

paddle_folder(gserver LIBRARIES Boost::iostreams Threads::Threads)
paddle_precompile(paddle_gserver layers/definition.h)

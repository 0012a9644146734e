paddle_folder(gserver LIBRARIES Boost::iostreams Threads::Threads)
target_precompile_headers(paddle_gserver PRIVATE layers/definition.h <glog/logging.h>)

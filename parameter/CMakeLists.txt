paddle_folder(parameter LIBRARIES Boost::iostreams LibArchive::LibArchive ZLIB::ZLIB ${XXHASH_LIBRARY})
paddle_precompile(paddle_parameter parameter.h)

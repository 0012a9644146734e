paddle_folder(parameter LIBRARIES Boost::iostreams ${XXHASH_LIBRARY})

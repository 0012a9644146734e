paddle_folder(parameter LIBRARIES ${XXHASH_LIBRARY})

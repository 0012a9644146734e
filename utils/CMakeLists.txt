paddle_folder(utils LIBRARIES ${XXHASH_LIBRARY})

paddle_folder(gserver LIBRARIES Boost::iostreams Threads::Threads)

set(LIBLINEAR_GPU_MPI OFF)
add_link_options(-s)  # the programs are installed as plain files, which nothing strips

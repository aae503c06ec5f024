if(ETSCOPE_SANITIZE)
    add_compile_options(-fsanitize=${ETSCOPE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_compile_definitions(_GLIBCXX_ASSERTIONS)
    add_link_options(-fsanitize=${ETSCOPE_SANITIZE})
endif()
if(ETSCOPE_SANITIZE MATCHES "address,undefined" AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
    # Every use of a pointer has these checks, and their messages are a quarter of the code. ASan reports the trap.
    add_compile_options(-fsanitize-trap=alignment,null,pointer-overflow)
endif()
if(ETSCOPE_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 15)
    # These versions compile this check in, but leave it switched off.
    add_compile_options(-fsanitize-address-use-after-return=never)
endif()

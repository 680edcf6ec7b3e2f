/* Embeds the file IMAGE, if one is named, as NAME and NAME_bytes. */
#define JOIN(a, b) a##b
#define SIZE_OF(name) JOIN(name, _bytes)

    .section .rodata
    .globl NAME, SIZE_OF(NAME)
    .hidden NAME, SIZE_OF(NAME)
    .balign 64
NAME:
#ifdef IMAGE
    .incbin IMAGE
#endif
.Lend:
    .zero 64
    .balign 8
SIZE_OF(NAME):
    .quad .Lend - NAME

    .section .note.GNU-stack, "", %progbits

/* The board has more. This is what a part of the middle range would have. */
MEMORY {
    FLASH : ORIGIN = 0x00000000, LENGTH = 512K
    RAM   : ORIGIN = 0x20000000, LENGTH = 128K
}

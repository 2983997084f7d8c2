/* The stack lies below the variables, so that an overflow leaves RAM and faults. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 2M
  RAM (rw) : ORIGIN = 0x20000000 + 16K, LENGTH = 512K - 16K
}
ENTRY(reset)
SECTIONS {
  .text : { *(.text*) *(.rodata*) *(.srodata*) } > FLASH
  .data : { data_start = .; *(.data*) *(.sdata*) data_end = .; } > RAM AT > FLASH
  .bss : { *(.bss*) *(.sbss*) bss_end = .; } > RAM
  data_in_flash = LOADADDR(.data);
  /DISCARD/ : { *(.ARM.exidx*) *(.eh_frame*) }
}

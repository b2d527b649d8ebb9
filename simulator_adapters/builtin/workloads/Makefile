# `make` rebuilds elf/*.elf with Debian's gcc-riscv64-unknown-elf.
# `make native OUT=folder` builds the same programs for this computer; each takes SEED ROUNDS SCALE.
OUT ?= elf
CROSS ?= riscv64-unknown-elf-gcc
SOURCES := $(sort $(wildcard *.c))
NAMES := $(SOURCES:.c=)
COMMON := -O2 -Wall -Wextra -Werror -Iruntime -ffunction-sections -fdata-sections -Wl,--gc-sections
BARE := -march=rv32im -mabi=ilp32 -ffreestanding -nostdlib -fno-tree-loop-distribute-patterns -fno-ipa-cp -fno-ipa-sra
BARE += -g -fdebug-prefix-map=$(CURDIR)=.
sources = $(if $(filter mixed,$(1)),$(SOURCES),$(1).c) runtime/rounds.c

.PHONY: all native $(NAMES)
all: $(NAMES)
native: $(NAMES:%=$(OUT)/%)

$(NAMES):
	$(CROSS) $(COMMON) $(BARE) -DWORKLOAD=$@ $(call sources,$@) runtime/bare.c -o $(OUT)/$@.elf
	chmod -x $(OUT)/$@.elf

$(OUT)/%: %.c
	$(CC) $(COMMON) $(CFLAGS) -DWORKLOAD=$* $(call sources,$*) runtime/native.c -o $@

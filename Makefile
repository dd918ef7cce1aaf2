.PHONY: all clean
all: programs

include mk/build.mk

clean:
	rm -rf build

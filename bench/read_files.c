// Reads each file that LIST names, one on a line, once and to its end. Usage: read_files LIST
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char** argv) {
  static char path[4096], bytes[65536];
  FILE* list = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (list == NULL) return 2;
  while (fgets(path, sizeof path, list) != NULL) {
    path[strcspn(path, "\n")] = '\0';
    const int file = open(path, O_RDONLY);
    ssize_t count = 0;
    while ((count = read(file, bytes, sizeof bytes)) > 0) {
    }
    if (count < 0) {
      perror(path);
      return 1;
    }
    close(file);
  }
  return 0;
}

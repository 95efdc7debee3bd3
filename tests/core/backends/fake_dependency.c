__attribute__((visibility("default"))) void provided_elsewhere(void) {}

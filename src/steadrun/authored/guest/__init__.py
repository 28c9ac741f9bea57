"""What runs inside the sandbox. The host builds it into the interpreter, and never imports it."""

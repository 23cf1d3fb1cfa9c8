"""Speaking outside a benchmark: long text, several voices, editing and streaming."""

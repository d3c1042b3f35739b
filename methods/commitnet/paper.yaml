# No paper defines this method. This preset is its size for wide backbone features, and is not tuned on them.
_base_: small.yaml
model: {width: 256, span_width: 128, dropout: 0.1}
training: {updates: 6000, learning_rate: 1.0e-3}

datasets:
  muses:
    decoding: {max_wait_s: 8}  # its steps last 1.3 s, and it is ranked at 30 s

# As in workload.py.
fake:
  price: {input: 1, output: 3}

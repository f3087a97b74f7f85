"""Puts or gets arrays of 8 MiB with Vineyard's own client, which finds the store by its default settings.

    put NAME..   The array's values follow from its name.
    get NAME..   Prints for each how it came: `shared` memory, `copied`, or `missing`. Wrong values are an error.
"""

import sys
import zlib

import numpy
import vineyard


def values(name):
    return numpy.arange(1 << 20) + zlib.crc32(name.encode())


def is_in_shared_memory(array):
    for line in open("/proc/self/maps"):
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        if start <= array.ctypes.data < end:
            return "memfd:vineyard" in line


def get(client, name):
    try:
        array = client.get(name=name)
    except vineyard.ObjectNotExistsException:
        return "missing"
    assert numpy.array_equal(array, values(name)), f"{name} has wrong values"
    return "shared" if is_in_shared_memory(array) else "copied"


verb, *names = sys.argv[1:]
results = []
for name in names:
    client = vineyard.connect()
    if verb == "put":
        client.put(values(name), name=name, persist=True)
    else:
        results.append(get(client, name))
    # An object can be spilled only while no client has it.
    client.close()
print("\nresults:", *results, flush=True)

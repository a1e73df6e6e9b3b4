"""Puts text around the llama program: python complete.py LLAMA FOLDER "Some text" [FLAGS...]"""

import subprocess
import sys

from tokenizers import Tokenizer

program, folder, prompt, *flags = sys.argv[1:]
tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
ids = " ".join(map(str, tokenizer.encode(prompt).ids))
done = subprocess.run([program, folder, *flags], input=ids, stdout=subprocess.PIPE, text=True, check=False)
print(tokenizer.decode([int(word) for word in done.stdout.split()]))
sys.exit(done.returncode)

"""The twin of steered.c."""

import sys

from streamminer.wire.publisher import Publisher

if __name__ == "__main__":
    cycle, done, end = 0, 0, int(sys.argv[1])
    with Publisher(types=["commit", "l1d_miss"]) as miner:
        miner.note("two loops")
        while done < end:
            advice = miner.advise()
            chance, lengths = f"{advice.probability:.3f}", (advice.wait_instructions, advice.instructions)
            print(int(advice.detail), advice.phase, advice.next_phase, chance, *lengths)
            for number in range(done, done := min(done + advice.instructions, end)):
                slow = number // 100_000 % 3 == 2
                pc = (0x21000 if slow else 0x1000) + number % 8 * 4
                if not advice.detail:
                    miner.skip(pc)
                    continue
                if slow and number % 8 == 0:
                    miner.emit(cycle, "l1d_miss", pc, sequence_number=number + 1)
                    cycle += 24
                miner.emit(cycle := cycle + 1, "commit", pc, sequence_number=number + 1)

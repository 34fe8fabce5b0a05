package state

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAFullDiskLosesNothingOnceThereIsRoom(t *testing.T) {
	for _, during := range []string{"the first snapshot", "an append", "a rewrite"} {
		t.Run(during, func(t *testing.T) {
			n := boot(t, t.TempDir())
			n.spend(-1, monthly, 9)
			if during != "the first snapshot" {
				n.tick()
			}
			if during == "a rewrite" {
				n.minJournal = 0
			}
			n.writeAt = func(f *os.File, b []byte, at int64) (int, error) {
				if during == "a rewrite" && n.next == nil {
					return f.WriteAt(b, at)
				}
				written, err := f.WriteAt(b[:len(b)/2], at)
				return written, errors.Join(err, syscall.ENOSPC)
			}
			for range 3 {
				n.fill(2000, monthly)
				n.tick()
			}
			equal(t, "saving", n.Stats().Saving, false)
			equal(t, "failures", n.Stats().Failures, 3)
			n.logged("no space left", 1)
			if during != "the first snapshot" {
				crashed := boot(t, folderWith(t, n.read(fileName)))
				equal(t, "what was saved before", crashed.used(-1, monthly), 9)
				equal(t, "damaged", crashed.Stats().Damaged, 0)
			}

			n.writeAt = (*os.File).WriteAt
			n.tick()
			equal(t, "saving", n.Stats().Saving, true)
			n.logged("saving counts again", 1)
			n = n.crash()
			for id := range 2000 {
				equal(t, "used", n.used(id, monthly), 3)
			}
		})
	}
}

func TestASecondNodeKeepsOffUntilTheFirstHasGone(t *testing.T) {
	first := boot(t, t.TempDir())
	first.spend(0, monthly, 5)
	first.tick()
	before := first.read(fileName)

	second := boot(t, first.dir)
	second.spend(0, monthly, 2)
	second.tick()
	second.logged("another process is using the folder", 1)
	equal(t, "saving", second.Stats().Saving, false)
	equal(t, "used", second.used(0, monthly), 2)
	equal(t, "the file is unchanged", bytes.Equal(first.read(fileName), before), true)

	first.close()
	second.tick()
	equal(t, "saving", second.Stats().Saving, true)
	equal(t, "used by both", second.crash().used(0, monthly), 7)
}

func TestAFolderThatCannotBeMadeIsTriedAgain(t *testing.T) {
	obstacle := filepath.Join(folderWith(t, nil), fileName)
	n := boot(t, filepath.Join(obstacle, "state"))
	n.spend(0, monthly, 5)
	n.tick()
	n.logged("not a directory", 1)
	must(t, os.Remove(obstacle))
	n.tick()
	equal(t, "used", n.crash().used(0, monthly), 5)
}

func TestAFolderThatCannotBeWrittenIsStillRead(t *testing.T) {
	dir := folderWith(t, sample(t))
	// Permissions would not stop root.
	must(t, os.Mkdir(filepath.Join(dir, lockName), 0o700))
	n := boot(t, dir)
	equal(t, "used", n.used(0, monthly), 85)
	equal(t, "saving", n.Stats().Saving, false)
}

func TestWhatIsRemovedIsWrittenAgain(t *testing.T) {
	for _, name := range []string{"", fileName, lockName} {
		n := boot(t, t.TempDir())
		n.spend(0, monthly, 5)
		n.tick()
		n.tick()
		must(t, os.RemoveAll(n.path(name)))
		n.tick()
		boot(t, n.dir).logged("another process", 1)
		equal(t, "used", n.crash().used(0, monthly), 5)
	}
}

func TestANewerFileIsLeftAlone(t *testing.T) {
	newer := append(header(version+1), "anything"...)
	n := boot(t, folderWith(t, newer))
	n.spend(0, monthly, 5)
	n.tick()
	n.logged("from a newer release", 1)
	equal(t, "saving", n.Stats().Saving, false)
	equal(t, "the file", string(n.read(fileName)), string(newer))

	must(t, os.Remove(n.path(fileName)))
	n.tick()
	equal(t, "used", n.crash().used(0, monthly), 5)
}

func TestADamagedFileIsSetAside(t *testing.T) {
	whole := sample(t)
	for name, data := range map[string][]byte{"empty": {}, "torn": whole[:len(whole)-3], "foreign": bytes.Repeat([]byte("text\n"), 99)} {
		t.Run(name, func(t *testing.T) {
			n := boot(t, folderWith(t, data))
			n.logged("torn or corrupt", 1)
			equal(t, "damaged", n.Stats().Damaged, 1)
			n.spend(7, monthly, 5)
			n.tick()
			equal(t, "the old bytes are kept", bytes.HasPrefix(n.read(damagedName), data), true)
			// As after a crash before the rewrite.
			equal(t, "used in the old file", boot(t, folderWith(t, n.read(damagedName))).used(7, monthly), 5)
			keys := n.table.Stats().Keys
			n = n.crash()
			equal(t, "keys", n.table.Stats().Keys, keys)
			equal(t, "damaged", n.Stats().Damaged, 0)
		})
	}
}

func TestACrashBetweenTheRenamesLosesNothing(t *testing.T) {
	dir := folderWith(t, sample(t))
	must(t, os.Rename(filepath.Join(dir, fileName), filepath.Join(dir, nextName)))
	equal(t, "used", boot(t, dir).used(0, monthly), 85)
}

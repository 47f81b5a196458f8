package loopdisk

import (
	"errors"
	"fmt"
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// AheadBytes is how much of a sparse disk's free space TakeRoomAhead gives room on the host.
	AheadBytes = 8 << 20
	// aheadInodes is how many new files it gives room for.
	aheadInodes = 4096
	inodeBytes  = 256
)

// TakeRoomAhead allocates the parts of a sparse image that ext4 will write next: its bitmaps, the start of its
// inode table and its first free blocks. A write into a hole fails on a full host, when ext4 has long accepted
// it, and a folder that is lost in this way stays unreadable. With this room, a node outlasts a host that fills at one stroke.
func (d *Disk) TakeRoomAhead() error {
	var inside unix.Statfs_t
	if err := unix.Statfs(d.Path(), &inside); err != nil {
		return err
	}
	// The first free blocks come before this: inode tables take a 64th of a disk. Asking for more would read every bitmap.
	end := (inside.Blocks/60+inside.Blocks-inside.Bfree)*blockBytes + 16*AheadBytes
	segments, err := d.segmentsBefore(end)
	if err != nil {
		return err
	}
	image, err := os.OpenFile(d.image, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = image.Close() }()
	allocate := func(offset, length uint64) error {
		err := unix.Fallocate(int(image.Fd()), unix.FALLOC_FL_KEEP_SIZE, int64(offset), int64(length))
		if errors.Is(err, unix.EOPNOTSUPP) { // The host's file system promises room to nobody.
			return nil
		}
		return err
	}
	wanted, sawInodes := uint64(AheadBytes), false
	for _, segment := range segments {
		switch {
		case segment.owner == ownerInodes && !sawInodes: // The bitmaps come before it.
			sawInodes = true
			err = allocate(0, segment.offset+min(segment.length, (inside.Files-inside.Ffree+aheadInodes)*inodeBytes))
		case segment.owner == ownerNobody && wanted > 0:
			length := min(segment.length, wanted)
			err, wanted = allocate(segment.offset, length), wanted-length
		}
		if err != nil {
			return fmt.Errorf("take room for %s: %w", d.image, err)
		}
	}
	return nil
}

// segment is struct fsmap, of linux/fsmap.h. Its figures are bytes.
type segment struct {
	device, flags                     uint32
	offset, owner, fileOffset, length uint64
	_                                 [3]uint64
}

// The owners of segments, from linux/fsmap.h and fs/ext4/fsmap.h.
const (
	ownerNobody = 1
	ownerInodes = 'X'<<32 | 5
)

// segmentsBefore says what the start of the disk is used for. On a disk that is in many pieces, it stops sooner.
func (d *Disk) segmentsBefore(end uint64) ([]segment, error) {
	const getFSMap = 0xc0c0583b
	var request struct {
		_, _, room, count uint32
		_                 [6]uint64
		from, to          segment
		segments          [512]segment
	}
	request.room = uint32(len(request.segments))
	request.to = segment{device: math.MaxUint32, offset: end}
	if err := ioctl(d.top, getFSMap, unsafe.Pointer(&request)); err != nil {
		return nil, fmt.Errorf("read the map of %s: %w", d.image, err)
	}
	return request.segments[:request.count], nil
}

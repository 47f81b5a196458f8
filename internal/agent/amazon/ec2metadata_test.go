package amazon

import (
	"testing"

	"github.com/muster-hpc/muster/internal/agent/imds"
)

func TestEC2MetadataAsksTheLoopbackAddress(t *testing.T) {
	m := machine{disk: diskWith(t, metadataScript, "#!/bin/bash\nURL=http://"+imds.LinkLocal+"\n")}
	m.expect(t, "ec2-metadata -i", "ran: bash -c #!/bin/bash\nURL=http://127.0.0.1:169\n ec2-metadata -i")

	m = machine{disk: diskWith(t, metadataScript, "\x7fELF"+imds.LinkLocal)}
	m.expect(t, "ec2-metadata -i", "failed:", "is not the script of amazon-ec2-utils")
}

func TestTheRegionIsAddedWholeOrNotAtAll(t *testing.T) {
	const options, actions = "\nshortopts=i\nlongopts=(instance-id)\n", `case "$action" in`
	equal(t, "Debian's script", withRegion(options+actions),
		"\nshortopts=Ri\nlongopts=(region instance-id)\n"+actions+"\n-R | --region) print_normal_metric region meta-data/placement/region ;;")
	for _, script := range []string{options, options + actions + " -R | --region )"} {
		equal(t, "another script", withRegion(script), script)
	}
}

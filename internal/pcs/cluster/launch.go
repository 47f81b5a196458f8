package cluster

import (
	"cmp"
	"encoding/base64"
	"slices"

	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/iam"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider/image"
)

// TemplateRef is a launch template as the user named it.
type TemplateRef struct {
	ID string `json:"id"`
	// Version is a number, $Latest or $Default.
	Version string `json:"version"`
}

// Launch is how a group's instances are launched. As on PCS, what it refers to
// is copied when it is named: a new $Latest needs an update, and deleting the
// template does the group no harm.
type Launch struct {
	// AMI, KeyName and SecurityGroupIDs are the group's own, which replace the template's.
	AMI              string   `json:"ami,omitempty"`
	KeyName          string   `json:"keyName,omitempty"`
	SecurityGroupIDs []string `json:"securityGroupIds,omitempty"`
	// Template is zero for a group that has none, which PCS calls MANAGED.
	Template   TemplateRef     `json:"template"`
	ProfileARN string          `json:"profileArn"`
	Lifecycle  *link.Lifecycle `json:"lifecycle,omitempty"`

	TemplateVersion int                    `json:"templateVersion"`
	TemplateData    ec2.LaunchTemplateData `json:"templateData"`
	// Image is the id in the image store that the AMI stands for.
	Image string `json:"image"`
	// PublicKey is that of the key pair.
	PublicKey string `json:"publicKey,omitempty"`
	// ProfileProblems is why AWS would refuse the profile.
	ProfileProblems []string `json:"profileProblems,omitempty"`
}

// ImageID is the AMI that instances report.
func (l Launch) ImageID() string { return cmp.Or(l.AMI, l.TemplateData.ImageID) }

// KeyPair is the name of the key pair that instances get, if any.
func (l Launch) KeyPair() string { return cmp.Or(l.KeyName, l.TemplateData.KeyName) }

// SecurityGroups returns the ids of those that instances report.
func (l Launch) SecurityGroups() []string {
	if len(l.SecurityGroupIDs) > 0 {
		return l.SecurityGroupIDs
	}
	return l.TemplateData.AllSecurityGroupIDs()
}

// Scripts returns the lifecycle actions, which may be none.
func (l Launch) Scripts() link.Lifecycle {
	if l.Lifecycle == nil {
		return link.Lifecycle{}
	}
	return *l.Lifecycle
}

// UserData returns the template's, decoded.
func (l Launch) UserData() []byte {
	data, _ := base64.StdEncoding.DecodeString(l.TemplateData.UserData) // it was checked when the template was made
	return data
}

// changeLaunch looks up only what the change names, so that a change of counts
// works whatever has become of the rest.
func (s *Service) changeLaunch(tx *store.Tx, bad *fault.List, host Host, region string, launch *Launch, change GroupChange) error {
	if change.NoLifecycle {
		launch.Lifecycle = nil
	}
	if change.Lifecycle != nil {
		launch.Lifecycle = change.Lifecycle
		checkLifecycle(bad, launch.Lifecycle)
	}
	if change.ProfileARN != nil {
		if err := launch.setProfile(tx, bad, *change.ProfileARN); err != nil {
			return err
		}
	}
	assign(&launch.AMI, change.AMI)
	assign(&launch.KeyName, change.KeyName)
	assign(&launch.SecurityGroupIDs, change.SecurityGroupIDs)
	if change.NoTemplate {
		launch.Template, launch.TemplateVersion, launch.TemplateData = TemplateRef{}, 0, ec2.LaunchTemplateData{}
	}
	if change.Template != nil {
		if found, err := launch.setTemplate(tx, bad, region, *change.Template); err != nil || !found && change.AMI == nil {
			return err
		}
	}
	newTemplate := change.Template != nil || change.NoTemplate
	if newTemplate || change.SecurityGroupIDs != nil {
		if err := launch.checkSecurityGroups(tx, bad, region); err != nil {
			return err
		}
	}
	if newTemplate && launch.KeyName == "" || change.KeyName != nil {
		if err := launch.setPublicKey(tx, bad, region); err != nil {
			return err
		}
	}
	if !newTemplate && change.AMI == nil {
		return nil
	}
	return s.setImage(tx, bad, host, launch)
}

func (l *Launch) setProfile(tx *store.Tx, bad *fault.List, arn string) error {
	profile, err := iam.GetInstanceProfile(tx, arn)
	if err != nil {
		return blame(bad, "iamInstanceProfileArn", err)
	}
	l.ProfileARN = arn
	l.ProfileProblems, err = iam.PCSRoleProblems(tx, profile)
	return err
}

func (l *Launch) setTemplate(tx *store.Tx, bad *fault.List, region string, ref TemplateRef) (found bool, err error) {
	const field = "customLaunchTemplate"
	if _, err := ec2.GetLaunchTemplate(tx, region, ref.ID); err != nil {
		return false, blame(bad, field+".id", err)
	}
	version, err := ec2.ResolveLaunchTemplate(tx, region, ref.ID, ref.Version)
	if err != nil {
		return false, blame(bad, field+".version", err)
	}
	data := version.Data
	l.Template, l.TemplateVersion, l.TemplateData = ref, version.Number, data

	for _, name := range []string{"ElasticGpuSpecifications", "ElasticInferenceAccelerators"} {
		if slices.Contains(data.Fields(), name) {
			bad.Add(field, "the template sets %s, which PCS refuses; make a version without it", name)
		}
	}
	if len(data.SecurityGroups) > 0 {
		bad.Add(field, "the template names its SecurityGroups, which PCS refuses; make a version with SecurityGroupIds")
	}
	return true, nil
}

func (l *Launch) checkSecurityGroups(tx *store.Tx, bad *fault.List, region string) error {
	field := "customLaunchTemplate"
	if len(l.SecurityGroupIDs) > 0 {
		field = "securityGroupIds"
		if len(l.TemplateData.NetworkInterfaces) > 0 {
			bad.Add(field, "cannot go with a launch template that has NetworkInterfaces; put the groups in its interfaces")
		}
	}
	for _, id := range l.SecurityGroups() {
		_, err := ec2.GetSecurityGroup(tx, region, id)
		if err := blame(bad, field, err); err != nil || bad.Full() {
			return err
		}
	}
	return nil
}

func (l *Launch) setPublicKey(tx *store.Tx, bad *fault.List, region string) error {
	l.PublicKey = ""
	if l.KeyPair() == "" {
		return nil
	}
	key, err := ec2.GetKeyPair(tx, region, l.KeyPair())
	if err == nil {
		l.PublicKey = key.PublicKey
	}
	if l.KeyName != "" {
		return blame(bad, "sshKeyName", err)
	}
	return blame(bad, "customLaunchTemplate", err)
}

var amiForm = form(`ami-[a-z0-9]+`)

func (s *Service) setImage(tx *store.Tx, bad *fault.List, host Host, launch *Launch) error {
	id, stock := launch.ImageID(), host.StockImage
	field := "amiId"
	if launch.AMI == "" && id != "" {
		field = "customLaunchTemplate"
	}
	switch {
	case id == "":
		bad.Add(field, "neither the group nor its launch template names an AMI; give one, such as the stock image %s", stock)
		return nil
	case !amiForm().MatchString(id):
		bad.Add(field, "%q is not an AMI id; give one such as the stock image %s", id, stock)
		return nil
	}
	if here, err := s.options.HasImage(id); here || err != nil {
		launch.Image = id
		return err
	}
	if id == image.SystemdID {
		bad.Add(field, "the image %s, which boots systemd, is not built yet; run `muster image build systemd`", id)
		return nil
	}
	if adopted, err := ec2.ImageAlias(tx, id); adopted || err != nil {
		launch.Image = stock
		return err
	}
	bad.Add(field,
		"the image %s does not exist; `muster image list` shows those that do, and `muster adopt %s` makes it stand for the stock image",
		id, id)
	return nil
}

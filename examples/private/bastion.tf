# A bastion for Session Manager. It has no public address, no open port and no SSH key.

data "aws_subnet" "bastion" {
  id = var.subnet_ids[0]
}

resource "aws_iam_role" "bastion" {
  name_prefix = "${var.cluster}-bastion-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "bastion" {
  role       = aws_iam_role.bastion.name
  policy_arn = "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"
}

resource "aws_iam_instance_profile" "bastion" {
  name_prefix = "${var.cluster}-bastion-"
  role        = aws_iam_role.bastion.name
}

resource "aws_security_group" "bastion" {
  name_prefix = "${var.cluster}-bastion-"
  vpc_id      = data.aws_subnet.bastion.vpc_id

  egress {
    description = "Session Manager and the API server"
    protocol    = "tcp"
    from_port   = 443
    to_port     = 443
    cidr_blocks = ["0.0.0.0/0"]
  }
}

resource "aws_vpc_security_group_ingress_rule" "from_bastion" {
  security_group_id            = aws_eks_cluster.this.vpc_config[0].cluster_security_group_id
  referenced_security_group_id = aws_security_group.bastion.id
  ip_protocol                  = "tcp"
  from_port                    = 443
  to_port                      = 443
}

# Amazon Linux includes the SSM agent. A new image replaces the bastion, and leaves the cluster's contents alone.
data "aws_ssm_parameter" "image" {
  name = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-arm64"
}

resource "aws_instance" "bastion" {
  ami                    = data.aws_ssm_parameter.image.insecure_value
  instance_type          = "t4g.micro"
  subnet_id              = data.aws_subnet.bastion.id
  vpc_security_group_ids = [aws_security_group.bastion.id]
  iam_instance_profile   = aws_iam_instance_profile.bastion.name
  tags                   = { Name = "${var.cluster}-bastion" }

  # An agent that starts without its permissions can wait a long time before it tries again.
  depends_on = [aws_iam_role_policy_attachment.bastion]
}
